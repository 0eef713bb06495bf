"""The `auricle` command, with one module per subcommand. They import lazily, to keep start-up fast."""
