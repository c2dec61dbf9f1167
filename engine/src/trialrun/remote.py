"""`python -m trialrun.remote`, which is `trialrun.backend.SERVER_MODULE`."""

from trialrun.commands.remote.server import main

if __name__ == "__main__":
    main()
