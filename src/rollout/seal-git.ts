// `--seal-git`: a repository's later history can hold the answer to its task.

/** Tags and branches that HEAD can reach stay, since builds read them for a version. */
export const SEAL_GIT = `cd "$REINS_WORKDIR" && [ -e .git ] || exit 0
set -e
git() { command git -c safe.directory='*' -c core.hooksPath=/dev/null "$@"; }
git rev-parse --verify HEAD >/dev/null
for remote in $(git remote); do git remote remove "$remote"; done
git for-each-ref --format='%(refname)' | while read -r ref; do
  git merge-base --is-ancestor "$ref" HEAD 2>/dev/null || git update-ref --no-deref -d "$ref"
done
folder=$(git rev-parse --git-dir)
rm -rf "$folder"/FETCH_HEAD "$folder"/ORIG_HEAD "$folder"/logs "$folder"/lost-found "$folder"/objects/pack/*.keep
git repack -a -d -q
rm -f "$folder"/objects/info/alternates
git gc --quiet --prune=now
chown -R "$(stat -c %u:%g "$folder")" "$folder" 2>/dev/null || true`;
