"""The graph as a teacher: what each label stands for, and the prior that follows from it."""
