"""Print figures beside their targets."""


def report(figures, at_least=None, at_most=None):
    """Returns an exit status: 1 if a target is missed."""
    targets = {name: (f"at least {v}", figures[name] >= v) for name, v in (at_least or {}).items()}
    targets |= {name: (f"at most {v}", figures[name] <= v) for name, v in (at_most or {}).items()}
    width = max(map(len, figures))
    for name, value in figures.items():
        target, met = targets.get(name, ("", True))
        print(f"{name:<{width}}  {value:>9.4f}  {target}{'' if met else '  MISSED'}")
    return int(not all(met for _, met in targets.values()))
