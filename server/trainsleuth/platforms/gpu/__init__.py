"""What a GPU node's tools, logs and monitors say, recognised by content."""
