"""`tune`: spaces, the strategies that search them, and where their trials run."""
