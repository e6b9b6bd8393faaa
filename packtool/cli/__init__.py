"""The command line: one thin file for each command. Each imports its work only when it runs, so --help is quick."""
