"""What a process finds around it: optional libraries, the terminal and the garbage collector."""
