"""The properties that only a real server can violate."""

NO_ERROR, NO_HANG, NO_CRASH = "NoError", "NoHang", "NoCrash"
AS_DOCUMENTED, SAME_AS_BASE, CONFORMANCE = "AsDocumented", "SameAsBase", "Conformance"

STATEMENTS = {
    NO_ERROR: "No session gets an error that it has not provoked.",
    NO_HANG: "Every statement and every read comes to an end.",
    NO_CRASH: "No backend crashes, or fails an Assert.",
    AS_DOCUMENTED: "Limits, warnings, functions and the time of delivery are as the manual says.",
    SAME_AS_BASE: "A script gets the errors and notifications that it gets from the base build.",
    CONFORMANCE: "The server and the model take the same steps, with the same results.",
}
