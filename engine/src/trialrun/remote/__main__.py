from trialrun.remote.server import main

main()
