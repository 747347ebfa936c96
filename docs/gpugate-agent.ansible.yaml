# Installs and joins the agent. Pass deb, server and join_token_file with -e. It is safe to run again.
- name: gpugate agent
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ deb }}"
        dest: /var/cache/gpugate-agent.deb
        mode: "0644"

    # The apt module would first download python3-apt, and nodes may have no internet.
    - name: Install it
      ansible.builtin.command: dpkg --install --skip-same-version /var/cache/gpugate-agent.deb
      environment: { LC_ALL: C }
      register: dpkg
      changed_when: "'Unpacking' in dpkg.stdout"

    - name: Copy the join token
      ansible.builtin.copy:
        src: "{{ join_token_file }}"
        dest: /root/gpugate-join.token
        mode: "0600"
      no_log: true

    - name: Set the agent up, and wait until it is listed
      ansible.builtin.command:
        argv: [gpugate, setup, agent, --server, "{{ server }}", --join-token-file, /root/gpugate-join.token]
      register: setup
      changed_when: "'wrote ' in setup.stdout"
