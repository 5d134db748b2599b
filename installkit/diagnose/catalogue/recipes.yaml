recipe-invalid:
  summary: The recipe, or a value given for it, is not valid
  note: The finding gives the file and the line.

recipe-warning:
  summary: The recipe warns about one of the settings in use
  note: The text is the recipe's own.

shipped-recipe-used:
  summary: There is no file at that path, so the shipped recipe of that name is used
  note: No action is needed.

causes-invalid:
  summary: A recipe's file of causes cannot be read
  remedy: Correct the file. Until then, only the shipped causes are recognised.

prerequisite-unmet:
  summary: A step cannot go on, as something that it needs is missing
  note: The finding says what.

step-failed:
  summary: A step failed
  note: >-
    Any cause that the catalogue recognises is reported before it. Otherwise, start from the
    evidence and the step's log.

step-undone:
  summary: A step's result no longer held at the end of the run
  remedy: A later step, or another program, undid it. Reorder the steps, or make them agree.

proof-failed:
  summary: A proof ran and failed
  note: >-
    Any cause that the catalogue recognises is reported before it. Otherwise, start from the
    evidence and the step's log.

proof-deferred:
  summary: A proof could not run on this host
  remedy: Run this on a host that can run them, or leave out --require-proofs.

symptom-only:
  summary: The log shows a failure, but not its cause
  note: The finding lists the likely causes, and a command that tells them apart.

probe-failed:
  summary: A recipe's probe fails while its package is not installed
  remedy: A probe must not import its package when the fact `version` is empty.
