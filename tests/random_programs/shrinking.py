"""Makes a failing program smaller for as long as it fails in the same way."""

import re

from random_programs.running import OracleRun, Program, expected_reads


def shrink(program, failure_of):
    """`failure_of(program)` names the way in which it fails, or is None."""
    failure, tried = failure_of(program), set()

    def still_fails(candidate):
        if repr(candidate) in tried:
            return False
        tried.add(repr(candidate))
        return _is_valid(candidate) and failure_of(candidate) == failure

    for simpler in [_fewer_sizes, _earlier_ends, _fewer_lines, _plain_inputs, _fewer_lines, _smaller_sizes]:
        while smaller := next(filter(still_fails, simpler(program)), None):
            program = smaller
    return program


def _is_valid(program):
    try:
        return all(expected_reads(program))
    except Exception:
        return False


def _without_dead_names(lines):
    """A `del` of a name that is no longer defined is no reason to keep its line."""
    kept = []
    for line in lines:
        if line.startswith("del "):
            names = [name for name in line[4:].split(", ") if any(it.startswith(f"{name} = ") for it in kept)]
            kept += [f"del {', '.join(names)}"] * bool(names)
        else:
            kept.append(line)
    return kept


def _fewer_sizes(program):
    for number in range(len(program.sizes)) if len(program.sizes) > 1 else ():
        yield program._replace(sizes=program.sizes[:number] + program.sizes[number + 1 :])


def _earlier_ends(program):
    names = [found[1] for line in program.lines if (found := re.match(r"(v\d+) = ", line))]
    for number, line in enumerate(program.lines[:-2]):
        if line.startswith("read("):
            yield program._replace(lines=program.lines[: number + 1])
        elif (name := line.partition(" = ")[0]) in names and number + 3 < len(program.lines):
            others = [f"del {', '.join(names[: names.index(name)])}"]
            alive = [it for it in program.lines[: number + 1] if not it.startswith("del ")]
            yield program._replace(lines=_without_dead_names([*alive, *others, f"read({name})"]))


def _fewer_lines(program):
    for number, line in reversed(list(enumerate(program.lines))):
        options = [[]]
        if found := re.fullmatch(r"read\((v\d+(?:, v\d+)+)\)", line):
            options += [[f"read({name})"] for name in found[1].split(", ")]
        body = line.split("\n")
        options += [["\n".join(body[:n] + body[n + 1 :])] for n in range(len(body) - 2, 0, -1)]
        for option in options:
            lines = program.lines[:number] + option + program.lines[number + 1 :]
            yield program._replace(lines=_without_dead_names(lines))


def _plain_inputs(program):
    """A variable becomes an input, or another name for one of its operands."""
    runs = [OracleRun(sizes) for sizes in program.sizes]
    for number, line in enumerate(program.lines):
        for run in runs:
            run.do(line)
        if not (found := re.fullmatch(r"(v\d+) = (?!new\(\d+, \([\w, ]*\), '\w+'\)$|v\d+$)(.*)", line)):
            continue
        values = [run.names[found[1]] for run in runs]
        named = {tuple(sizes[axis] for sizes in program.sizes): name for axis, name in enumerate("abc")}
        extents = [named.get(sizes, sizes[0]) for sizes in zip(*(value.shape for value in values))]
        fresh = f"new({2 * number + 1}, ({''.join(f'{it}, ' for it in extents)}), '{values[0].dtype}')"
        for expression in [fresh, *re.findall(r"v\d+", found[2])]:
            lines = [*program.lines[:number], f"{found[1]} = {expression}", *program.lines[number + 1 :]]
            yield program._replace(lines=lines)


def _smaller_sizes(program):
    for axis in range(3):
        if program.sizes[0][axis] > 3:
            halved = [tuple((n + 1) // 2 if at == axis else n for at, n in enumerate(it)) for it in program.sizes]
            yield Program(program.lines, halved)
