"""Trial factoring: which candidates a level has, how they are sieved, and how that is checked.

docs/trial-factoring.md explains the method.
"""
