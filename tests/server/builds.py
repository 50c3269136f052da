"""Builds with a bug, made from the installed one with no compiler."""

import shutil
import subprocess

from sim.server.build import environment

RETURN_0 = b"\x31\xc0\xc3"
ILLEGAL, LOOP = b"\x0f\x0b", b"\xeb\xfe"


def sabotaged(bin_dir, folder, function, code=RETURN_0):
    """A directory whose postgres has machine code in place of the start of a function.

    It is not called bin, so that postgres looks for its other files where they were installed.
    """
    from elftools.elf.elffile import ELFFile

    programs = folder / function / "programs"
    programs.mkdir(parents=True)
    (programs.parent / "lib").symlink_to(bin_dir.parent / "lib")
    (programs / "initdb").symlink_to(bin_dir / "initdb")
    shutil.copy(bin_dir / "postgres", programs)
    with open(programs / "postgres", "r+b") as file:
        elf = ELFFile(file)
        address = elf.get_section_by_name(".gnu.hash").get_symbol(function)["st_value"]
        file.seek(next(elf.address_offsets(address)))
        file.write(code)
    return programs


def last_line_of(command, text, cluster, bin_dir, folder, **variables):
    """What a reproducer ends with, on a server that has been started."""
    (folder / "script").write_text(text)
    env = environment()
    env |= {"PGHOST": str(cluster.directory), "PGUSER": "postgres"}
    env |= {"PATH": f"{bin_dir}:{env['PATH']}"} | variables
    ran = subprocess.run(
        [*command, "script"], cwd=folder, env=env, capture_output=True, text=True, timeout=300
    )
    return ran.stdout.splitlines()[-1]
