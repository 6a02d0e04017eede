"""What this machine has: NPUs, CANN, CPUs and limits. Reports, and changes nothing."""
