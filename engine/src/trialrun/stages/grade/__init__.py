"""Running a trial's graders."""
