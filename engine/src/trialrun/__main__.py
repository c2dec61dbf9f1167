from trialrun.cli import main

main()
