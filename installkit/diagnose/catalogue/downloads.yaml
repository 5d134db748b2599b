version-not-found:
  summary: No index has that version of the package
  remedy: Check the name and the version. If it has only betas, `install` needs --pre.

wheelhouse-incomplete:
  summary: installkit is offline, and the wheelhouse lacks something
  remedy: >-
    Collect what is needed on a connected machine with `installkit bundle`, and pass it as
    --wheelhouse.

index-unauthorized:
  summary: The package index refused access
  remedy: Check the credentials in pip's index URL or in ~/.netrc.

index-certificate:
  summary: The certificate of the package index is not trusted
  remedy: Set PIP_CERT to your site's certificate bundle.

checksum-mismatch:
  summary: A file does not have the expected SHA-256
  remedy: The file is damaged or has been replaced. Get it again from a source that you trust.

wheel-invalid:
  summary: A wheel is cut short or malformed
  remedy: Get it again.

archive-invalid:
  summary: A source archive cannot be unpacked
  remedy: Get it again.

archive-unsafe:
  summary: A source archive reaches outside its own folder
  note: installkit does not unpack it. Get it from a source that you trust.

pip-missing:
  summary: The target has no pip, and none could be fetched
  note: Install pip in the target, or put its wheel in the wheelhouse.
