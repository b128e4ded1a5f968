"""Puts the stand-in driver behind a library named libcuda, so that the real cuda-bindings run above it.

That checks what no signature shows: how the bindings turn our arguments into C's, and C's results into ours.
"""

import ctypes
import subprocess

from opweave.testing.ptx import driver

_SOURCE = """
#include <string.h>
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = strcmp(name, "cuGetProcAddress") ? find(name) : (void *)cuGetProcAddress_v2;
    if (status) *status = !*function;
    return 0;
}
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
"""

# From cuda.h. i is an int, p a pointer or a size, and a capital is a pointer to a result: an int, a float or a pointer.
_SIGNATURES = {
    "cuInit": "i",
    "cuDriverGetVersion": "I",
    "cuDeviceGetCount": "I",
    "cuDeviceGet": "Ii",
    "cuDeviceGetAttribute": "Iii",
    "cuDeviceGetName": "pii",
    "cuDevicePrimaryCtxRetain": "Pi",
    "cuCtxPushCurrent": "p",
    "cuCtxPopCurrent": "P",
    "cuCtxGetCurrent": "P",
    "cuCtxSynchronize": "",
    "cuStreamCreate": "Pi",
    "cuStreamSynchronize": "p",
    "cuStreamWaitEvent": "ppi",
    "cuStreamBeginCapture": "pi",
    "cuStreamEndCapture": "pP",
    "cuEventCreate": "Pi",
    "cuEventRecord": "pp",
    "cuEventSynchronize": "p",
    "cuEventElapsedTime": "Fpp",
    "cuEventDestroy": "p",
    "cuMemGetInfo": "PP",
    "cuMemAlloc": "Pp",
    "cuMemFree": "p",
    "cuMemcpyHtoDAsync": "pppp",
    "cuMemcpyDtoHAsync": "pppp",
    "cuMemcpyDtoDAsync": "pppp",
    "cuModuleLoadDataEx": "Ppipp",
    "cuModuleGetFunction": "Ppp",
    "cuModuleUnload": "p",
    "cuFuncSetAttribute": "pii",
    "cuLaunchKernel": "piiiiiiippp",
    "cuGraphInstantiateWithFlags": "Ppp",
    "cuGraphLaunch": "pp",
    "cuGraphDestroy": "p",
    "cuGraphExecDestroy": "p",
    "cuGetErrorString": "iP",
}
_TYPES = {"i": ctypes.c_int, "f": ctypes.c_float, "p": ctypes.c_size_t}
_kept = []


def _load_module(image, count, options, values):
    options = list(map(driver.CUjit_option, (ctypes.c_int * count).from_address(options)))
    log, size = (ctypes.c_size_t * count).from_address(values)
    log = memoryview((ctypes.c_char * size).from_address(log)).cast("B")
    return driver.cuModuleLoadDataEx(ctypes.string_at(image) + b"\0", count, options, [log, size])


def _name(target, length, device):
    status, name = driver.cuDeviceGetName(length, device)
    ctypes.memmove(target, name, name.index(0) + 1)
    return (status,)


def _error_string(error):
    status, text = driver.cuGetErrorString(error)
    _kept.append(ctypes.create_string_buffer(text))
    return status, ctypes.addressof(_kept[-1])


_ADAPTED = {
    "cuDeviceGetAttribute": lambda key, device: driver.cuDeviceGetAttribute(driver.CUdevice_attribute(key), device),
    "cuDeviceGetName": _name,
    "cuFuncSetAttribute": lambda f, key, value: driver.cuFuncSetAttribute(f, driver.CUfunction_attribute(key), value),
    "cuGetErrorString": _error_string,
    "cuGraphInstantiateWithFlags": driver.cuGraphInstantiate,
    "cuModuleGetFunction": lambda module, name: driver.cuModuleGetFunction(module, ctypes.string_at(name)),
    "cuModuleLoadDataEx": _load_module,
    "cuStreamBeginCapture": lambda stream, mode: driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode(mode)),
}


def _in_c(name, signature):
    function = _ADAPTED.get(name) or getattr(driver, name)

    def forward(*arguments):
        status, *results = function(*(value for value, letter in zip(arguments, signature) if letter.islower()))
        outputs = [pointer for pointer, letter in zip(arguments, signature) if letter.isupper()]
        for pointer, result in zip(outputs, results, strict=True) if not status else ():
            if pointer:
                pointer[0] = result if isinstance(result, float) else int(result)
        return int(status)

    types = [_TYPES[letter] if letter.islower() else ctypes.POINTER(_TYPES[letter.lower()]) for letter in signature]
    _kept.append(ctypes.CFUNCTYPE(ctypes.c_int, *types)(forward))
    return ctypes.cast(_kept[-1], ctypes.c_void_p).value


def install(folder):
    """The bindings use a libcuda that the process has loaded already."""
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=_SOURCE, text=True, check=True)
    addresses = {name.encode(): _in_c(name, signature) for name, signature in _SIGNATURES.items()}
    _kept.append(find := ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(addresses.get))
    library = ctypes.CDLL(str(folder / "libcuda.so.1"))
    ctypes.c_void_p.in_dll(library, "find").value = ctypes.cast(find, ctypes.c_void_p).value
