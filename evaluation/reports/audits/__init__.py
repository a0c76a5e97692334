"""The document about an audit's runs."""
