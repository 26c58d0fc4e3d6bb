"""Reports on the request log, for the API, the commands and the console.

A report, such as `campaigns`, has an aggregate that keeps its sums, `Figures` models, and a
function from a SQL `Connection` to them. A handler passes that function to `ReportRunner.read`;
a command passes it to `Database.read_sync`. Printing is in cli/output.
"""
