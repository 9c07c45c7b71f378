import pytest

from tiller.workspace.readonly import is_read_only

READS = r"""
sleep 0.5 && echo done
cat a.txt | grep -n "x y" | head -5
cd src; ls -la *.py
git status --short
git --no-pager diff HEAD~1 -- src
git branch -a
git -C . stash list
git config --get user.name
git branch --contains HEAD
git diff HEAD@{0}
sed -n '/one/,/two/p' a.txt
[ -f a.txt ] && cat a.txt
find . -name a.txt | xargs grep one
find . -name '*.py' -type f
rg -n "def main" src/*.py 2>/dev/null
sed -n '1,20p' a.txt
echo $(pwd) "$HOME"
wc -l < a.txt
(sort a.txt | uniq -c) 2>&1
"""
WRITES = r"""
echo hi > a.txt
echo hi >> a.txt
echo hi >& a.txt
cat a.txt | tee b.txt
ls; rm a.txt
ls && touch a
echo $(touch a)
echo "$(touch a)"
echo `touch a`
cat <(touch a)
echo ${x:=1}
echo $((x=1))
sleep 5 &
X=1 ls
./ls
$CAT a.txt
sed -i s/a/b/ a.txt
sed -n 'w b.txt' a.txt
sed -n 1p a.txt -i
find . -delete
find . "-delete"
find . -del\ete
find . -{delete,print}
find . $FLAGS
find *
find . -exec rm {} +
find . 2>/dev/null -delete
sort -o a.txt a.txt
sort --output=a.txt b
uniq a.txt b.txt
rg --pre ./script x
git commit -m x
git branch new
git config user.name x
git stash
ls | xargs rm
git diff --output=a.txt
git -c core.pager=x log
date -s tomorrow
python3 -c 1
f() { ls; }
echo "unclosed
"""


@pytest.mark.parametrize("command", READS.strip().splitlines())
def test_reads(command):
    assert is_read_only(command)


@pytest.mark.parametrize("command", [*WRITES.strip().splitlines(), "ls\ntouch a", "cat <<E >a\nx\nE", "(" * 5000])
def test_anything_else_counts_as_writing(command):
    assert not is_read_only(command)
