"""How any loss reaches the library: the checks of its arguments, its operators, and its place in autograd."""
