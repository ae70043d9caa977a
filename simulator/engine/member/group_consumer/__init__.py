"""`client: group-consumer`: the state machine of `assignors.membership`, in virtual time."""
