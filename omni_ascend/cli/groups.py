"""Commands that have commands of their own."""

import click


class Subcommands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """The group's --debug also works after the subcommand's name."""
        if command := super().get_command(ctx, cmd_name):
            command.params += [option for option in self.params if option not in command.params]
        return command
