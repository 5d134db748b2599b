from installkit.steps.verify.launching import script


def test_a_launchers_listeners_stay_on_loopback(world):
    launcher = world.write(
        "launcher.py",
        "import socket\ns = socket.socket()\ns.bind(('', 0))\nprint(s.getsockname()[0])\n",
    )
    assert world.call(world.python, script("launch"), "", launcher).stdout == "127.0.0.1\n"
