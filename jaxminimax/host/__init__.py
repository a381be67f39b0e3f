"""What touches the machine rather than the numbers: files, the terminal and installed extras."""
