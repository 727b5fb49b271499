def path_chart(*a):
    return None
