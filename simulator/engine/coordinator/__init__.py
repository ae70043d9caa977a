"""The broker's side of a group. Requests and the time go in; replies and timers come out."""
