"""Makes students: pre-trained towers that are pruned, and then trained to imitate their whole selves."""
