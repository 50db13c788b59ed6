"""Options that take several values: repeated, joined by commas or, as in DomainBed, by spaces."""

from typing import Any

from typer.core import TyperCommand

SPACED = {"--test-envs", "--datasets", "--algorithms", "--methods"}


class SpacedLists(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        open_list = None
        for word in args:
            if word.startswith("--"):
                open_list = word if word.replace("_", "-") in SPACED else None
            elif open_list and spread[-1] != open_list:
                spread.append(open_list)
            spread.append(word)
        return super().parse_args(ctx, spread)

    def get_help(self, ctx: Any) -> str:
        # The typer that Flower pins escapes brackets for rich, even with rich turned off.
        return super().get_help(ctx).replace("\\[", "[")


def split_commas(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
