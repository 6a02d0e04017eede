"""Settings in, service files out: systemd, HAProxy and Kubernetes."""
