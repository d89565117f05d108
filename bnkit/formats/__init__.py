"""Reading and writing: scenario files, the files of other programs, pgmpy and networkx."""
