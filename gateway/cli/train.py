"""`rerank-gateway train`."""

from cyclopts import App

command = App(name="train", help="Train a model from judgments or from shoppers' clicks.")
command.command(
    "gateway.cli.train_ltr:command", name="ltr", help="Train a ranking model for the ltr stage."
)
command.command(
    "gateway.cli.train_expansion:command",
    name="expansion",
    help="Learn query expansions from search sessions.",
)
