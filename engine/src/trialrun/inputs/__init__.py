"""Reading what the user wrote: specs, the project file, experiments, plugins, ATIF."""
