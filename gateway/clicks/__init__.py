"""Click counts: `counting` adds the log up into rows, and workers read those through `cache`."""
