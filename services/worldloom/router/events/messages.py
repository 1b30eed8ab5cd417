"""A stored event as the API's message."""

from typing import Any

from worldloom import v1
from worldloom.journal.event_log import StoredEvent
from worldloom.router import to_proto


def event_message(event: StoredEvent) -> v1.SessionEvent:
    message = v1.SessionEvent(
        cursor=str(event.number or ""),
        time=to_proto.moment(event.time),
        tenant=event.tenant,
        session=to_proto.session_name(event.world) if event.world else "",
        labels=event.labels,
    )
    told = event.occurrence
    state = to_proto.STATES.get(told.state, v1.SESSION_STATE_UNSPECIFIED)
    match told.kind:
        case "present":
            message.present.CopyFrom(v1.SessionPresent(state=state, has_player=told.has_player))
        case "created":
            parent = to_proto.session_name(told.parent) if told.parent else ""
            message.created.CopyFrom(v1.SessionCreated(state=state, parent=parent))
        case "state":
            message.state.CopyFrom(v1.SessionStateChanged(state=state, detail=told.detail))
        case "player_left":
            message.player_left.reason = told.reason
        case "story" if told.entry:
            message.story.CopyFrom(to_proto.entry_message(told.entry))
        case "moderation" if verdict := told.verdict:
            fields: dict[str, Any] = vars(verdict) | {"author": to_proto.AUTHORS[verdict.author], "chunk": told.chunk}
            message.moderation.CopyFrom(v1.ModerationVerdict(**fields))
        case "rewound":
            message.rewound.chunk_count = told.chunk
        case "deleted":
            message.deleted.reason = told.reason
        case kind:
            getattr(message, kind).SetInParent()
    return message
