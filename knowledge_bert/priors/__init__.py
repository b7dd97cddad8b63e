"""The graph's answer to a task: what each label stands for, and the prior that is fitted from that."""
