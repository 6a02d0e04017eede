"""An Ascend machine made of files, with an npu-smi that prints the tables written here.

host = FakeHost(tmp_path / "host").add_npus(dies("Ascend910", 2, first_card=4))
host.add_toolkit("9.1.0")
run_cli("build", "--dry-run", env=host.env)
"""

import os
import shlex
from dataclasses import dataclass

PCI_IDS = {"Ascend910": "0xd803", "910B": "0xd801", "310P3": "0xd500"}
GIB = 1 << 30


@dataclass
class Die:
    name: str = "910B3"
    card: int = 0
    chip: int = 0
    physical: int = 0
    logical: int = 0
    health: str = "OK"
    bus_id: str = "0000:C1:00.0"
    used_mb: int = 3100
    total_mb: int = 65536
    processes: tuple = ()  # of (pid, name, megabytes)
    numa_node: int = -1


def dies(name="910B3", count=1, first_card=0):
    """Idle dies, numbered as in a container that was given the cards from `first_card` on."""
    per_card = 2 if name in ("Ascend910", "310P3") else 1
    return [
        Die(
            name,
            card=first_card + position // per_card,
            chip=position % per_card,
            physical=first_card * per_card + position,
            logical=position,
            bus_id=f"0000:{0xC1 + position:02X}:00.0",
        )
        for position in range(count)
    ]


def info_rows(listed):
    """The device table as (header, rows): each line a list of cells, each cell a list of words."""
    name = listed[0].name if listed else ""
    has_hbm = not name.startswith("310")
    second_id = ["Phy-ID"] if name == "Ascend910" else [] if has_hbm else ["Device"]
    header = [
        [["NPU", "Name"], ["Health"], ["Power(W)", "Temp(C)", "Hugepages-Usage(page)"]],
        [
            ["Chip", *second_id],
            ["Bus-Id"],
            ["AICore(%)", "Memory-Usage(MB)", *["HBM-Usage(MB)"] * has_hbm],
        ],
    ]
    rows = []
    for die in listed:
        memory = f"{die.used_mb:<5}/ {die.total_mb}"
        rows += [
            [[str(die.card), die.name], [die.health], ["88.1", "39", "12   / 12"]],
            [
                [str(die.chip), *[str(die.physical)] * len(second_id)],
                [die.bus_id],
                ["0", *["0    / 0"] * has_hbm, memory],
            ],
        ]
    return header, rows


def process_rows(listed):
    header = [[["NPU", "Chip"], ["Process id"], ["Process name"], ["Process memory(MB)"]]]
    rows = [
        [[str(die.card), str(die.chip)], [str(pid)], [name], [str(megabytes)]]
        for die in listed
        for pid, name, megabytes in die.processes
    ]
    return header, rows


def draw(header, rows, gap=3, bar="|", borders=True):
    """Lay a table out in aligned columns, `gap` spaces apart."""
    widths = {}
    for line in header + rows:
        for cell, words in enumerate(line):
            for column, word in enumerate(words):
                known = widths.setdefault(cell, {})
                known[column] = max(known.get(column, 0), len(word) + gap)

    def drawn(line):
        cells = (
            "".join(word.ljust(widths[cell][at]) for at, word in enumerate(words)).ljust(
                sum(widths[cell].values())
            )
            for cell, words in enumerate(line)
        )
        return f"{bar} {f'{bar} '.join(cells)}{bar}"

    border = ["+" + "=" * (len(drawn(header[0])) - 2) + "+"] * borders
    return [*border, *map(drawn, header), *border, *map(drawn, rows), *border]


def info_table(listed):
    lines = ["| npu-smi 25.5.1      Version: 25.5.1 |", *draw(*info_rows(listed))]
    lines += draw(*process_rows(listed))
    idle = sorted({die.card for die in listed} - {die.card for die in listed if die.processes})
    lines += [f"| No running processes found in NPU {card} |" for card in idle]
    return "\n".join(lines) + "\n"


def mapping_table(listed):
    header = [[["NPU ID", "Chip ID", "Chip Logic ID", "Chip Name"]]]
    rows = [[[str(die.card), str(die.chip), str(die.logical), die.name]] for die in listed]
    rows += [[[str(card), "2", "-", "Mcu"]] for card in sorted({die.card for die in listed})]
    return "\n".join(draw(header, rows, gap=12, bar="", borders=False)) + "\n"


class FakeHost:
    """Starts as a machine with 256 GiB of memory and nothing of Ascend's."""

    def __init__(self, root):
        self.root = root
        self.bin = root / "opt/bin"
        self.user_home = root / "home/user"
        self.bin.mkdir(parents=True)
        self.user_home.mkdir(parents=True)
        self.set_memory(256 * GIB, 200 * GIB)

    @property
    def env(self):
        """The variables that make omni-ascend see this machine."""
        return {
            "OMNI_ASCEND_HOST_ROOT": str(self.root),
            "HOME": str(self.user_home),
            "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}",
        }

    def enter(self, monkeypatch):
        """Make the test's own process see this machine."""
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self

    def write(self, path, text=""):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(text))
        return file

    def add_npus(self, listed, driver="25.5.1"):
        """The hardware, its driver and a working npu-smi."""
        self.add_hardware(listed)
        self.write("usr/local/Ascend/driver/version.info", f"Version={driver}\n")
        self.write("usr/local/Ascend/driver/lib64/driver/libascend_hal.so")
        self.write("usr/local/Ascend/driver/lib64/common/libc_sec.so")
        for node in ("_manager", *(die.physical for die in listed)):
            self.write(f"dev/davinci{node}")
        self.write("dev/devmm_svm")
        self.write("dev/hisi_hdc")
        return self.set_npu_smi(info_table(listed), mapping_table(listed))

    def add_hardware(self, listed):
        """Only what the PCI bus shows."""
        for die in listed:
            folder = f"sys/bus/pci/devices/{die.bus_id.lower()}"
            self.write(f"{folder}/vendor", "0x19e5\n")
            self.write(f"{folder}/device", PCI_IDS.get(die.name, "0xd802") + "\n")
            self.write(f"{folder}/numa_node", f"{die.numa_node}\n")
        return self

    def add_numa_node(self, node, cpulist):
        self.write(f"sys/devices/system/node/node{node}/cpulist", f"{cpulist}\n")
        return self

    def set_npu_smi(self, info, mapping=None, status=0):
        """Print `info` and exit with `status`. `info -m` prints `mapping`, or fails without one."""

        def printing(name, text):
            return f"/bin/cat {shlex.quote(str(self.write(f'opt/{name}.txt', text)))}"

        answer = "exit 215" if mapping is None else f"{printing('mapping', mapping)}; exit"
        return self.script_npu_smi(
            f'if [ "$2" = -m ]; then {answer}; fi\n{printing("info", info)}\nexit {status}'
        )

    def script_npu_smi(self, script):
        self.write(self.bin / "npu-smi", f"#!/bin/sh\n{script}\n").chmod(0o755)
        return self

    def add_toolkit(self, version="9.1.0", *, user=False, default=True, operators=True):
        """Install CANN in the layout of its version, and return its home."""
        prefix = self.user_home / "Ascend" if user else self.root / "usr/local/Ascend"
        if version.startswith(("7.", "8.0", "8.1", "8.2", "8.3")):
            home, link = prefix / "ascend-toolkit" / version, prefix / "ascend-toolkit/latest"
            script, named = home.parent / "set_env.sh", link
        else:
            home, link = prefix / f"cann-{version}", prefix / "cann"
            script, named = home / "set_env.sh", home
        self.write(home / "aarch64-linux/ascend_toolkit_install.info", f"version={version}\n")
        self.write(home / "aarch64-linux/devlib/libascend_hal.so")
        self.write(home / "include/acl/acl.h")
        for library in ("ascendcl", "nnopbase", *["opapi"] * operators):
            self.write(home / f"lib64/lib{library}.so")
        self.write(
            script,
            f"export ASCEND_TOOLKIT_HOME={shlex.quote(str(named))}\n"
            'export ASCEND_HOME_PATH="$ASCEND_TOOLKIT_HOME"\n'
            'export ASCEND_OPP_PATH="$ASCEND_TOOLKIT_HOME/opp"\n'
            'export PATH="$ASCEND_TOOLKIT_HOME/bin:$PATH"\n'
            'export LD_LIBRARY_PATH="$ASCEND_TOOLKIT_HOME/lib64:$LD_LIBRARY_PATH"\n',
        )
        if default:
            link.unlink(missing_ok=True)
            link.symlink_to(home)
        return home

    def set_memory(self, total, available):
        self.write(
            "proc/meminfo", f"MemTotal: {total >> 10} kB\nMemAvailable: {available >> 10} kB\n"
        )
        return self

    def add_cgroup(self, path="/", *, version=2, cpus=None, memory=None, pids=None):
        """Make a group and move into it. `memory`: (limit, used, cache); `pids`: (max, current)."""
        limit, used, cache = memory or (None, 0, 0)
        most, current = pids or ("max", 1)
        quota = cpus and int(cpus * 100_000)
        files = {"pids.max": most, "pids.current": current}
        if version == 2:
            membership = f"0::{path}\n"
            files |= {
                "cpu.max": f"{quota or 'max'} 100000",
                "memory.max": limit or "max",
                "memory.current": used,
                "memory.stat": f"active_file {cache // 2}\ninactive_file {cache // 2}",
            }
        else:
            membership = f"5:pids:{path}\n4:memory:{path}\n3:cpu,cpuacct:{path}\n0::/\n"
            files |= {
                "cpu.cfs_quota_us": quota or -1,
                "cpu.cfs_period_us": 100_000,
                "memory.limit_in_bytes": limit or (1 << 63) - 4096,
                "memory.usage_in_bytes": used,
                "memory.stat": f"active_file 0\ntotal_active_file {cache}",
            }
        for name, value in files.items():
            controller = name.split(".")[0].replace("cpu", "cpu,cpuacct") if version == 1 else ""
            self.write(f"sys/fs/cgroup/{controller}/{path}/{name}", f"{value}\n")
        self.write("proc/self/cgroup", membership)
        return self
