from __future__ import annotations

from ansible_collections.installkit.stack.plugins.plugin_utils.sending import SendingAction


class ActionModule(SendingAction):  # type: ignore[misc]
    pass
