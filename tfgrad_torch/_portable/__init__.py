"""Each native kernel again in plain PyTorch, for the devices that have no native one."""
