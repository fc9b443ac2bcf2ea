"""A bytecode specialiser on `FrameCache`: it turns global numbers into constants of the code.

Each folded global gets a guard, so rebinding one makes a new translation.
"""

import dis
import itertools
from types import CodeType

import sotguard as sg

GRAVITY = 9.81
STEP = 0.001


def fall_time(height: float) -> float:
    speed = time = 0.0
    while height > 0:
        speed += GRAVITY * STEP
        height -= speed * STEP
        time += STEP
    return time


def fold(code: CodeType, numbers: dict[str, float]) -> CodeType:
    """Replaces each load of a name in `numbers` in place, so that no jump moves."""
    bytecode, constants = bytearray(code.co_code), list(code.co_consts)
    for load, following in itertools.pairwise(dis.get_instructions(code)):
        is_number = load.opname == "LOAD_GLOBAL" and load.argval in numbers
        # An odd argument also pushes a null for a call, and one past 255 has a prefix.
        if is_number and load.arg % 2 == 0 and max(load.arg, len(constants)) < 256:
            padding = [dis.opmap["NOP"], 0] * ((following.offset - load.offset) // 2 - 1)
            replacement = [dis.opmap["LOAD_CONST"], len(constants), *padding]
            bytecode[load.offset : following.offset] = replacement
            constants.append(numbers[load.argval])
    return code.replace(co_code=bytes(bytecode), co_consts=tuple(constants))


def translate(frame: sg.HookFrame) -> tuple[sg.CustomCode | None, list[sg.GuardNodeBase]]:
    code = frame.f_code
    # A guard holds at entry, so folding is right only where nothing rebinds a global meanwhile.
    if code is not fall_time.__code__:
        return None, [sg.DummyGuardNode()]
    values = {name: frame.f_globals.get(name) for name in code.co_names}
    numbers = {name: value for name, value in values.items() if type(value) in (int, float)}
    chain: list[sg.GuardNodeBase] = [
        sg.GuardNode(sg.ValueMatchGuard(value), [sg.GlobalVarExprNode(name)])
        for name, value in numbers.items()
    ]
    print(f"translating {code.co_name} with {numbers}")
    return sg.CustomCode(fold(code, numbers), disable_eval_frame=True), chain


def main() -> None:
    global GRAVITY
    cache = sg.FrameCache(translate)
    for gravity in 9.81, 9.81, 1.62, 9.81:
        GRAVITY = gravity
        previous = sg.set_eval_frame(cache)
        try:
            seconds = fall_time(10.0)
        finally:
            sg.set_eval_frame(previous)
        assert seconds == fall_time(10.0)
        print(f"g = {gravity}: {seconds:.3f} s")


if __name__ == "__main__":
    main()
