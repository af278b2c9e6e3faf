# Four pods share a repository's goals. Each goal gets a branch and a pull request.
# IMAGE holds git, visidog and the project's tools. The secret `visidog` holds GITHUB_TOKEN and a model's key.
apiVersion: batch/v1
kind: Job
metadata:
  name: visidog
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # One shard's BLOCKED goal must not end the other shards.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: visidog
          image: IMAGE
          envFrom:
            - secretRef:
                name: visidog
          env:
            - name: REPOSITORY
              value: https://github.com/OWNER/PROJECT.git
            - name: CI
              value: "true"
          command: [bash, -ec]
          # Kubernetes counts from 0 and --shard from 1. `exec` lets visidog hear SIGTERM and save its work.
          args:
            - |
              git -c credential.helper='!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f' \
                clone --depth 1 "$REPOSITORY" /tmp/project
              let shard=JOB_COMPLETION_INDEX+1
              exec visidog -C /tmp/project run --all --shard "$shard/4" --jobs 2 --until-complete --pr
