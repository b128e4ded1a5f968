"""LLVM text to object code or assembly.

No mid-level pass runs. The kernels are already vector code with their invariants hoisted, so those passes would only
add compile time. The exception is a compiled loop, whose small kernels must be inlined and their buffers promoted.
"""

from functools import cache

import llvmlite.binding as llvm

VERSION = ".".join(map(str, llvm.llvm_version_info))


@cache
def initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # This scheduler hoists a register tile's loads until its sums spill. The CPU reorders well enough by itself.
    llvm.set_option("opweave", "-enable-misched=false")


@cache
def target_machine(triple: str, cpu: str, features: str, optimise: bool = True) -> llvm.TargetMachine:
    initialise()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=2 if optimise else 0, reloc="pic", codemodel="small")


def generate(text: str, machine: llvm.TargetMachine, assembly: bool = False, inlines: bool = False) -> bytes:
    # A context of its own lets LLVM free the module's types and constants afterwards.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        # Invalid IR would end the process in the code generator.
        module.verify()
        module.data_layout = str(machine.target_data)
        if inlines:
            options = llvm.PipelineTuningOptions(speed_level=2)
            options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
            with llvm.create_pass_builder(machine, options) as passes, passes.getModulePassManager() as manager:
                manager.run(module, passes)
        return machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
