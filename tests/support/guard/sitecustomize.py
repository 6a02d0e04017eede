"""Python imports this at start in every process that a test launches."""

import loopback_only

loopback_only.install()
