"""How a command's help is laid out."""

from typing import Any

import typer.core


class Command(typer.core.TyperCommand):
    """Shows each argument as its metavar spells it, where typer would add braces, a type and "required"."""

    def arguments(self) -> list[Any]:
        return [each for each in self.params if isinstance(each, typer.core.TyperArgument)]

    def topics(self, ctx: Any) -> dict[str, list[Any]]:
        """The options under each heading."""
        return {"Options": [each for each in self.get_params(ctx) if each not in self.arguments()]}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(each.metavar for each in self.arguments()), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Arguments"):
            # Before typer 0.26, a new click takes an argument's help away.
            formatter.write_dl([(each.metavar, each.help or "") for each in self.arguments()])
        for topic, options in self.topics(ctx).items():
            with formatter.section(topic):
                formatter.write_dl([each.get_help_record(ctx) for each in options])
