image: "{{image}}"
hide: [patch, test_patch, eval_script, FAIL_TO_PASS, PASS_TO_PASS, hints_text]
solution: python3 solve.py
check: python3 grade.py
check_timeout: 30m
seal_git: true
