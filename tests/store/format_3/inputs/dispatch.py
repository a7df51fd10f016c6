def decide(call):
    return {"decision": "give_up" if call["failed"] else "accept"}
