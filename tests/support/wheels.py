"""Write a real wheel. The toy package's build backend uses this file too."""

import base64
import hashlib
import os
import re
import zipfile


def write_wheel(folder, name, version, files=None, requires=(), tag="py3-none-any", pure=True):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    for extra in sorted(set(re.findall(r'extra == "(.+?)"', needs))):
        needs += f"Provides-Extra: {extra}\n"
    contents = {
        **({f"{name}.py": f"VERSION = {version!r}\n"} if files is None else files),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": (
            "Wheel-Version: 1.0\nGenerator: tests\n"
            f"Root-Is-Purelib: {str(pure).lower()}\nTag: {tag}\n"
        ),
    }
    path, record = os.path.join(folder, f"{name}-{version}-{tag}.whl"), ""
    os.makedirs(folder, exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        for member, content in contents.items():
            data = content if isinstance(content, bytes) else content.encode()
            wheel.writestr(member, data)
            checksum = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record += f"{member},sha256={checksum},{len(data)}\n"
        wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return path
