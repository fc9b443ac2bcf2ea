"""Guard nodes for sotguard and for Paddle, which share their class names."""

from typing import Any

from ..neutral import Chain, Match, Operand, Operation, Path


def guard_nodes(api: Any, chain: Chain) -> list[Any]:
    """`chain` in the classes of `api`: `sotguard` or `paddle.framework.core`."""
    exprs: dict[Path, Any] = {}

    def expr_of(path: Path) -> Any:
        expr = exprs.get(path)
        if expr is None:
            if path.parent is None:
                variable = api.LocalVarExprNode if path.step == "local" else api.GlobalVarExprNode
                expr = variable(path.key)
            elif path.step == "attribute":
                expr = api.AttributeExprNode(expr_of(path.parent), path.key)
            else:
                expr = api.ItemExprNode(expr_of(path.parent), api.ConstantExprNode(path.key))
            exprs[path] = expr
        return expr

    def operand_of(operand: Operand) -> Any:
        if isinstance(operand, Operation):
            left, right = operand_of(operand.left), operand_of(operand.right)
            return api.BinaryExprNode(left, right, operand.operator)
        return expr_of(operand) if isinstance(operand, Path) else api.ConstantExprNode(operand)

    nodes = []
    for test in chain:
        if isinstance(test, Operation):
            nodes.append(api.ExprGuardNode(operand_of(test)))
        else:
            for guard, path in guards_of(api, test):
                nodes.append(api.GuardNode(guard, [expr_of(path)]))
    return nodes


def guard_tree(api: Any, chains: list[Chain]) -> Any:
    return api.GuardTree([guard_nodes(api, chain) for chain in chains])


def guards_of(api: Any, test: Match) -> list[tuple[Any, Path]]:
    path, example = test.path, test.path.example
    if test.kind == "value":
        return [(api.ValueMatchGuard(example), path)]
    if test.kind == "length":
        return [(api.LengthMatchGuard(len(example)), path)]
    exact_type = (api.TypeMatchGuard(type(example)), path)
    if test.kind == "type":
        return [exact_type]
    if test.kind == "array":
        dtype = api.NumPyDtypeMatchGuard(example.dtype)
        shape = api.NumPyArrayShapeMatchGuard(list(example.shape), 1)
    elif api.__name__.startswith("paddle") and type(example).__module__.startswith("torch"):
        # Paddle's tensor guards know only its own tensors.
        parts = [path.attribute("dtype"), path.attribute("shape")]
        return [exact_type, *((api.ValueMatchGuard(part.example), part) for part in parts)]
    else:
        dtype = api.DtypeMatchGuard(example.dtype)
        shape = api.ShapeMatchGuard(list(example.shape), 1)
    return [exact_type, (dtype, path), (shape, path)]
