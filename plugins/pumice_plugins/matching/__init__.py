"""What the plugins that filter and score nodes share: which nodes and which pods a rule selects."""
