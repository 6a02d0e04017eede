"""One module per command, each with a click object named `command`.

`--help` imports them all, so anything slow to import belongs inside the command's function.
"""
