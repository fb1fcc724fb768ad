"""What serving does to a model. This measures shortcuts; it serves nothing."""
