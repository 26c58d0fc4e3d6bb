"""What a tenant's editors have published. It applies after the tenant's files."""

from collections.abc import Sequence

from policies.curations.curation import Curation
from policies.curations.index import CurationIndex
from policies.rules.base import BaseRule, with_names
from policies.rules.rule_set import RuleSet


class Merchandising:
    def __init__(
        self, version: int = 0, curations: Sequence[Curation] = (), rules: Sequence[BaseRule] = ()
    ) -> None:
        """Builds the index. That takes a second for the longest lists, so do it in a thread."""
        self.version, self.curations, self.rules = version, curations, rules
        self.rule_set = RuleSet(with_names(rules, "published-"), [CurationIndex(curations)])

    def fields_read(self) -> set[str]:
        """The candidates' fields that its rules name."""
        return {name for rule in self.rules for name in rule.fields_read()}


NOTHING_PUBLISHED = Merchandising()
